"""Adds packs to an environment and takes them out again, without ever leaving it half changed.

    survey, selection     what is here, and which packs should be
    plan, removal         the steps of `uort install` and of `uort uninstall`
    staging               pip or uv downloads, builds and unpacks, in a scratch folder
    transaction           the files move in and out by renames, which can be undone
    apply                 all of that, with a model run before and after

Anyone could publish a package under one of UORT's names, so nothing here lets an installer look
one up unless the user says so. Nothing here imports `onnxruntime` or a pack.
"""
