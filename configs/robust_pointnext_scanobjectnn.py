_base_ = ["plain_pointnext_scanobjectnn.py", "_base_/methods/robust.py"]

front_end = _base_.pop("front_end")
data_preprocessor = dict(
    augmentations=[dict(type="PointWOLF", max_scale=2), dict(type="RSMix")],
    resampling=front_end,
    test_transforms=[*_base_.data_preprocessor.test_transforms, *front_end],
)
del front_end
