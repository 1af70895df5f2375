# PointWOLF, RSMix and a corruption in pipelines for mmdet3d's S3DISSegDataset.
custom_imports = dict(imports=["adaptpoint.registry"])

loading = [
    dict(type="LoadPointsFromFile", coord_type="DEPTH", use_color=True, load_dim=6, use_dim=6),
    dict(type="LoadAnnotations3D", with_bbox_3d=False, with_label_3d=False, with_seg_3d=True),
    dict(type="PointSegClassMapping"),
]
# The ranges count in radii of the scene, so a room wants gentler ones than an object.
deformed = [*loading, dict(type="adaptpoint.PointWOLF", max_scale=1.2, max_shift=0.05)]

train_pipeline = [
    *deformed,
    dict(type="adaptpoint.RSMix", pre_transform=deformed),
    dict(type="Pack3DDetInputs", keys=["points", "pts_semantic_mask"]),
]
test_pipeline = [
    *loading,
    dict(type="adaptpoint.Corrupt", name="add_global", severity=3, seed=0),
    dict(type="Pack3DDetInputs", keys=["points"]),
]
