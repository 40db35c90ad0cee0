"""Puts the doctor's report into words, which the terminal and Markdown layouts then arrange."""

from collections.abc import Iterator

from uort._doctor.report import Placement, ProviderStatus, Report

_SHORT = 50


def facts(report: Report) -> Iterator[tuple[str, str]]:
    """Yield a label and a line for each fact about the machine and the runtime.

    A label that would repeat the one before is left empty.
    """
    machine, runtime = report.machine, report.runtime
    container = ", in a container" * machine.container
    yield "System", f"{machine.system}, {machine.architecture}{container}"
    yield "Processor", f"{machine.processor} ({machine.cpus} usable)"
    for device in machine.accelerators:
        driver = f"{device.driver} {device.driver_version}".strip()
        yield device.kind.upper(), f"{device.name}, {f'driver {driver}' if driver else 'no driver'}"
    if not any(device.kind == "gpu" for device in machine.accelerators):
        yield "GPU", "none was found"
    yield "Python", f"{machine.python}, {machine.executable}"
    if runtime.name is None:
        yield "Runtime", f"onnxruntime cannot be imported: {runtime.reason}"
    else:
        build = f"onnxruntime {runtime.version}, {runtime.name}"
        if runtime.stock_version not in (None, runtime.version):
            build += f" (stock is {runtime.stock_version})"
        yield "Runtime", f"{build}: {runtime.reason}"
    if report.stand_ins:
        yield (
            "Replaced",
            ", ".join(map(" ".join, report.stand_ins.items())) + " (by empty placeholders)",
        )
    for number, (name, value) in enumerate(report.variables.items()):
        yield "" if number else "Settings", f"{name}={value}"


def detail(status: ProviderStatus, report: Report) -> str:
    """List a provider's devices, and say why it does not work if it does not.

    A long reason that a finding also gives is not repeated.
    """
    repeated = len(status.reason) > _SHORT and any(
        status.reason in finding.problem for finding in report.findings
    )
    reason = "see the findings" if repeated else status.reason
    if status.state == "available":
        reason = f"fails: {reason}"
    return "; ".join(filter(None, [*status.devices, reason]))


def own_fix(status: ProviderStatus, report: Report) -> str:
    """Return a provider's fix, unless a finding gives the same or it only points to the doctor."""
    given = {finding.fix for finding in report.findings}
    return "" if status.fix in given or "uort doctor" in status.fix else status.fix


def placement(found: Placement, report: Report) -> tuple[str, str, str]:
    """Return a provider's short name, its verdict on the model, and the details."""
    short_names = {status.name: status.short_name for status in report.providers}
    name = short_names[found.provider]
    if not found.accepted:
        return name, "refuses", found.reason
    shares = [f"{short_names.get(owner, owner)} {count:,}" for owner, count in found.nodes.items()]
    details = f"nodes: {', '.join(shares)}" if shares else "this format does not show which nodes"
    if found.on_cpu:
        ranked = sorted(found.on_cpu.items(), key=lambda item: (-item[1], item[0]))
        details += f"\non CPU: {', '.join(f'{op} ({count:,})' for op, count in ranked)}"
    return name, "takes it", details


def summary(report: Report) -> str:
    """Return the report's last line: the count of faults, and the providers that work."""
    working = [status.short_name for status in report.providers if status.state == "working"]
    counts = {
        severity: sum(finding.severity == severity for finding in report.findings)
        for severity in ("error", "warning")
    }
    found = [f"{count} {kind}{'s' * (count > 1)}" for kind, count in counts.items() if count]
    verdict = f"{' and '.join(found)}." if found else "No faults in the installation."
    return f"{verdict} Working: {', '.join(working) or 'nothing'}."
