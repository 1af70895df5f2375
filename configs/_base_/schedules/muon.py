# For any number of epochs: the rate rises through the first, and falls to zero by the last.
optim_wrapper = dict(
    constructor="FusedOptimWrapperConstructor",
    optimizer=dict(type="adaptpoint.MuonAdamW", lr=5e-3, weight_decay=0.025),
    decay_vectors=False,
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, end=1, convert_to_iter_based=True),
    dict(type="LinearLR", start_factor=1, end_factor=0, convert_to_iter_based=True),
]
