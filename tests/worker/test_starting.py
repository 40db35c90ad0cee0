"""Starting a worker, from all kinds of program."""

import subprocess
import sys

import pytest

from tests.worker.support import output_of, posix_only


def test_the_script_runs_once_and_the_working_folder_is_not_imported_from(program, tmp_path):
    process = program("""
        print("the script ran")
        for name in ("json", "numpy", "service"):
            with open(f"{name}.py", "w") as file:
                file.write("raise SystemExit('imported from the working folder')")
        print(start().call("echo", 7))
    """)
    assert output_of(process) == ["the script ran", "7"]


def test_output_goes_to_standard_error_unless_quiet(program):
    process = program("""
        for quiet in (False, True):
            with start(quiet=quiet) as worker:
                worker.call("evaluate", f"print('quiet is {quiet}')")
    """)
    assert process.communicate(timeout=120) == ("", "quiet is False\n")


@posix_only
def test_a_daemon_with_unusual_settings_can_use_workers(program, tmp_path):
    process = program("""
        import socket
        report = open("report", "w")
        os.closerange(0, 3)
        socket.setdefaulttimeout(0.001)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        os.mkdir("gone"), os.chdir("gone"), os.rmdir("../gone")
        worker = start()
        print(worker.call("evaluate", "print('noise', flush=True) or 1"), file=report)
        os.kill(worker.pid, signal.SIGKILL)
        while worker.alive:
            time.sleep(0.01)
        try:
            worker.call("echo", bytes(1_000_000))
        except WorkerDied:
            print("survived", file=report, flush=True)
    """)
    assert output_of(process) == []
    assert (tmp_path / "report").read_text().split() == ["1", "survived"]


@posix_only
def test_with_no_standard_error_a_workers_output_stays_out_of_the_programs_files(tmp_path):
    code = """if True:
        data = open("data", "w")
        from uort._worker.process import Worker
        worker = Worker("builtins:dict", env={"PYTHONVERBOSE": "1"})
        print(data.fileno(), worker.call("get", "absent", 7))
    """
    closed = ["sh", "-c", 'exec "$@" 2>&-', "sh", sys.executable, "-c", code]
    assert subprocess.check_output(closed, cwd=tmp_path, text=True, timeout=120) == "2 7\n"
    assert (tmp_path / "data").read_text() == ""


def test_an_embedding_program_is_not_started_again(program):
    process = program("""
        for sys.executable in ("/usr/bin/uwsgi", "", None):
            print(start().call("echo", 7))
        sys.orig_argv, sys.exec_prefix, sys.base_exec_prefix = [], "nowhere", "nowhere"
        try:
            start()
        except WorkerDied as error:
            print(error)
    """)
    refusal = "a worker could not start: there is no Python program in nowhere"
    assert output_of(process) == ["7", "7", "7", refusal]


def test_a_frozen_app_without_the_hook_is_not_started_again(program):
    process = program("""
        sys.frozen = True
        try:
            start()
        except WorkerDied as error:
            print(error.reason)
    """)
    assert output_of(process) == ["this frozen app cannot start a worker"]


@posix_only
@pytest.mark.skipif(sys.version_info < (3, 11, 4), reason="Popen itself leaks descriptors")
def test_running_out_of_descriptors_is_an_error_that_leaks_none(program):
    process = program("""
        import gc, psutil, resource
        before = psutil.Process().num_fds()
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        for limit in range(before, before + 10):
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, most))
            try:
                start()
            except WorkerDied as error:
                print(error)
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, most))
        gc.collect()
        print(psutil.Process().num_fds() - before)
    """)
    *errors, leaked = output_of(process)
    assert len(errors) == 10
    assert all("could not start" in error and "Too many open files" in error for error in errors)
    assert leaked == "0"
