"""Names the caller's own mistakes: a model that cannot load, or a call that does not fit it.

No other provider would help with these, so they are raised and never held against one.
"""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnxruntime

from uort._backends import tensors
from uort._backends.description import Argument, Signature
from uort._backends.faults import blend, out_of_memory, summary
from uort._backends.options import Options
from uort._errors import InputError, ModelError, UortError
from uort._model import defects, samples
from uort._model.source import Model
from uort._packs import runtimes
from uort._upstream import binding


def of_model(model: Model, options: Options) -> UortError | None:
    """Return the reason why no provider could load the model, or None if the runtime accepts it."""
    try:
        arguments_of(model, options)
    except ModelError as error:
        return error
    return None


def arguments_of(model: Model, options: Options) -> tuple[list[Argument], list[str]]:
    """Read a model's inputs and output names, without preparing it to run.

    Raises ModelError if the runtime cannot even parse and validate it.
    """
    quiet = options.over({"log_severity_level": 4, "enable_profiling": False}, {}).build()
    try:
        loaded = binding.load(quiet, model.source)
    except Exception as error:
        named = defects.of_file(model) or too_new(model)
        invalid = ModelError(f"{model.name} is not valid: {summary(error)}")
        if out_of_memory(error):
            invalid = ModelError(f"{model.name} cannot be loaded now: {summary(error)}")
        raise blend(named or invalid, error) from error
    if model.digest is None and (defect := defects.of_file(model)):
        raise defect
    inputs = [Argument(meta.name, meta.type, meta.shape) for meta in loaded.inputs_meta]
    return inputs, [meta.name for meta in loaded.outputs_meta]


def too_new_for_carried(model: Model) -> ModelError | None:
    """Do as `too_new`, but only under a pack's own runtime, as the stock one may be newer."""
    return None if runtimes.loaded().name == runtimes.STOCK else too_new(model)


def too_new(model: Model) -> ModelError | None:
    """Return the error for a model whose IR version or opsets the runtime does not know."""
    facts, runtime = model.facts, runtimes.loaded()
    if not facts.ir_version or _accepts(facts.ir_version, tuple(facts.opsets.items())):
        return None
    unknown = [
        f"opset {version}{f' of {domain}' if domain else ''}"
        for domain, version in facts.opsets.items()
        if not _accepts(8, ((domain, version),))
    ]
    what = unknown[0] if unknown else f"IR version {facts.ir_version}"
    fix = "export it for an older one, or upgrade onnxruntime"
    where = f"ONNX Runtime {runtime.version}"
    if runtime.name != runtimes.STOCK:
        where += f" from the {runtime.name} pack"
        fix = f"set UORT_RUNTIME=stock to use ONNX Runtime {runtime.stock_version}"
    return ModelError(f"{model.name} uses {what}, which is too new for {where}", fix)


def of_call(signature: Signature, output_names: Any, feed: Any) -> InputError | None:
    """Return an error for arguments of `run` that do not fit the model's signature, or None."""
    if not isinstance(feed, Mapping):
        return InputError(f"the inputs must be a dict by name, not {type(feed).__name__}")
    inputs = {argument.name: argument for argument in signature.inputs + signature.initializers}
    outputs = [output.name for output in signature.outputs]
    if isinstance(output_names, str):
        return InputError("the output names must be a list", f"pass [{output_names!r}]")
    for name in output_names if isinstance(output_names, Iterable) else ():
        if name not in outputs:
            return InputError(f"the model has no output {name!r}; its outputs are {outputs}")
    for name in feed:
        if name not in inputs:
            known = [argument.name for argument in signature.inputs]
            return InputError(f"the model has no input {name!r}; its inputs are {known}")
    return of_missing(signature, feed) or of_values(inputs.values(), feed)


def of_values(inputs: Iterable[Argument], feed: Mapping[str, Any]) -> InputError | None:
    """Return the error for the first value whose type or shape does not fit."""
    errors = (_of_value(one, feed[one.name]) for one in inputs if one.name in feed)
    return next(filter(None, errors), None)


def of_missing(signature: Signature, feed: Mapping[str, Any]) -> InputError | None:
    """Return the error for the first required input that the feed lacks."""
    for argument in signature.inputs:
        if argument.name not in feed and not argument.type.startswith("optional"):
            return InputError(f"the input {argument.name!r} ({_spelt(argument)}) is missing")
    return None


@functools.cache
def _accepts(ir_version: int, opsets: tuple[tuple[str, int], ...]) -> bool:
    quiet = onnxruntime.SessionOptions()
    quiet.log_severity_level, quiet.intra_op_num_threads = 4, 1
    try:
        binding.load(quiet, samples.identity(ir_version, dict(opsets)))
    except Exception:
        return False
    return True


def _of_value(argument: Argument, value: object) -> InputError | None:
    wanted = tensors.element_type(argument)
    if wanted is None or not isinstance(value, np.ndarray):
        if wanted is None or isinstance(value, list | onnxruntime.OrtValue | tensors.Unread):
            return None
        reason = f"the input {argument.name!r} must be a numpy array, not {type(value).__name__}"
        return InputError(reason, "convert it with numpy.asarray")
    given = "string" if value.dtype.kind in "OSUT" else value.dtype.name
    if given != wanted and hasattr(np, wanted if wanted != "string" else "str_"):
        reason = f"the input {argument.name!r} must be {wanted}, not {given}"
        return InputError(reason, f"convert it with .astype({wanted.replace('string', 'str')!r})")
    sizes = zip(argument.shape, value.shape, strict=False)
    fits = all(size == actual for size, actual in sizes if isinstance(size, int) and size >= 0)
    # The runtime shows a scalar and a tensor of unknown rank alike, as having no dimensions.
    if argument.shape and not (fits and value.ndim == len(argument.shape)):
        return InputError(
            f"the input {argument.name!r} must have the shape {_dims(argument)}, "
            f"not {list(value.shape)}"
        )
    return None


def _dims(argument: Argument) -> str:
    return f"[{', '.join('?' if dim is None else str(dim) for dim in argument.shape)}]"


def _spelt(argument: Argument) -> str:
    return f"{tensors.element_type(argument) or argument.type} {_dims(argument)}"
