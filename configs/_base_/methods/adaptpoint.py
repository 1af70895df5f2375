# A config adds its plain recipe to each of the three method_* dicts, as the entry `task`.
method_model = dict(
    type="AdaptPoint",
    imitator=dict(type="Imitator", anchors=4, deformation=True, mask=True),
    discriminator=dict(type="Discriminator", backbone=dict(type="SpectralPointNet")),
    feedback_weight=1,
    adversarial=True,
)
method_optim_wrapper = dict(
    constructor="PerNetworkOptimWrapperConstructor",
    imitator=dict(optimizer=dict(type="Adam", lr=1e-4, betas=(0.5, 0.999)), clip_grad=None),
    discriminator=dict(optimizer=dict(type="Adam", lr=4e-4, betas=(0.5, 0.999)), clip_grad=None),
)
method_param_scheduler = dict(imitator=[], discriminator=[])  # constant rates

custom_hooks = [
    dict(type="BetaRampHook", start=2, end=3),
    dict(type="ImitationLogHook"),
    dict(type="ImitationPictureHook", interval=10),
]
