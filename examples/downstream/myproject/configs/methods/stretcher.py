method = dict(
    type="LearnedStretch",
    limit=0.4,
    optim_wrapper=dict(stretcher=dict(optimizer=dict(type="Adam", lr=1e-3))),
)
