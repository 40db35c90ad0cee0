"""The doctor's report as lines of plain text, for each of its layouts to arrange."""

from collections.abc import Iterator

from uort._doctor.report import Placement, ProviderStatus, Report

_SHORT = 50


def facts(report: Report) -> Iterator[tuple[str, str]]:
    """The machine and the runtime. A label that repeats the one before is left empty."""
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
        yield "Stand-ins", ", ".join(map(" ".join, report.stand_ins.items()))
    for number, (name, value) in enumerate(report.variables.items()):
        yield "" if number else "Settings", f"{name}={value}"


def detail(status: ProviderStatus, report: Report) -> str:
    """A provider's devices, and why it got no further. A long reason is not given twice."""
    repeated = len(status.reason) > _SHORT and any(
        status.reason in finding.problem for finding in report.findings
    )
    reason = "see the findings" if repeated else status.reason
    if status.state == "available":
        reason = f"fails: {reason}"
    return "; ".join(filter(None, [*status.devices, reason]))


def own_fix(status: ProviderStatus, report: Report) -> str:
    """A provider's fix, unless a finding gives the same or it only points to the doctor."""
    given = {finding.fix for finding in report.findings}
    return "" if status.fix in given or "uort doctor" in status.fix else status.fix


def placement(found: Placement, report: Report) -> tuple[str, str, str]:
    """A provider's short name, its verdict on the model, and the details."""
    short_names = {status.name: status.short_name for status in report.providers}
    name = short_names[found.provider]
    if not found.accepted:
        return name, "refuses", found.reason
    shares = [f"{short_names.get(owner, owner)} {count:,}" for owner, count in found.nodes.items()]
    details = f"nodes: {', '.join(shares)}" if shares else "this format hides the placement"
    if found.on_cpu:
        ranked = sorted(found.on_cpu.items(), key=lambda item: (-item[1], item[0]))
        details += f"\non CPU: {', '.join(f'{op} ({count:,})' for op, count in ranked)}"
    return name, "takes it", details


def summary(report: Report) -> str:
    """The last line."""
    working = [status.short_name for status in report.providers if status.state == "working"]
    counts = {
        severity: sum(finding.severity == severity for finding in report.findings)
        for severity in ("error", "warning")
    }
    found = [f"{count} {kind}{'s' * (count > 1)}" for kind, count in counts.items() if count]
    verdict = f"{' and '.join(found)}." if found else "No faults in the installation."
    return f"{verdict} Working: {', '.join(working) or 'nothing'}."
