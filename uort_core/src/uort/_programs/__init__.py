"""Whole programs: what `uort compare`, `uort prepare -- PROGRAM` and `uort exec --tune` share.

    record    run the program once: its models, their options, real inputs and their share of time
    search    tune the models that matter, with the budget split by those shares
    judge     run the program on the result, against stock: its time, its memory and its output
    keep      only what passed, in the cache or a prepared folder

`uort compare` only judges, and `uort exec --tune` stops after the search.
"""
