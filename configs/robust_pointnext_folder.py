_base_ = ["plain_pointnext_folder.py", "_base_/methods/robust.py"]

even_sample = _base_.pop("even_sample")
data_preprocessor = dict(
    augmentations=[dict(type="PointWOLF"), dict(type="RSMix")],
    resampling=[even_sample],
    test_transforms=[even_sample],
)
del even_sample
