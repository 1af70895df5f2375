_base_ = __import__("adaptpoint.catalog").catalog.config_path("adaptpoint_pointnext_synthetic")
custom_imports = dict(imports=["myproject"])

model = dict(task=dict(backbone=dict(_delete_=True, type="DeepSets")))
data_preprocessor = dict(augmentations=[dict(type="RandomMirror")])
test_evaluator = [dict(type="Accuracy"), dict(type="TopTwoAccuracy")]
