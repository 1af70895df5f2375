# A config adds its plain recipe to each of the three method_* dicts, as the entry `task`.
method_model = dict(type="PointAugment", augmentor=dict(type="Augmentor"), feature_weight=10)
method_optim_wrapper = dict(
    constructor="PerNetworkOptimWrapperConstructor",
    augmentor=dict(optimizer=dict(type="Adam", lr=1e-3, weight_decay=1e-4)),
)
method_param_scheduler = dict(augmentor=[])  # a constant rate
