# AdaptPoint (Wang et al. 2023). The model keeps its own `optim_wrapper` and `param_scheduler`.
method = dict(
    type="AdaptPoint",
    imitator=dict(type="Imitator", anchors=4, deformation=True, mask=True),
    discriminator=dict(type="Discriminator", backbone=dict(type="SpectralPointNet")),
    feedback_weight=1,  # λ
    beta=(2, 3),  # at the first and at the last step
    adversarial=True,
    optim_wrapper=dict(
        imitator=dict(optimizer=dict(type="Adam", lr=1e-4, betas=(0.5, 0.999))),
        discriminator=dict(optimizer=dict(type="Adam", lr=4e-4, betas=(0.5, 0.999))),
    ),
    hooks=[dict(type="ImitationPictureHook", interval=10), dict(type="ImitatorLearningHook")],
)
