# PointAugment (Li et al. 2020), for classifiers.
method = dict(
    type="PointAugment",
    augmentor=dict(type="Augmentor"),
    feature_weight=10,
    optim_wrapper=dict(augmentor=dict(optimizer=dict(type="Adam", lr=1e-3, weight_decay=1e-4))),
)
