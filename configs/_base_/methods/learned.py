# Our learned augmentation. The model keeps its own `optim_wrapper` and `param_scheduler`.
method = dict(
    type="PolicyAugmentation",
    imitator=dict(type="PolicyImitator", odds=dict(clean=2)),
    target=0.35,
    optim_wrapper=dict(imitator=dict(optimizer=dict(type="Adam", lr=2e-3, betas=(0.9, 0.99)))),
    hooks=[dict(type="ImitationPictureHook", interval=10), dict(type="ImitatorLearningHook")],
)
