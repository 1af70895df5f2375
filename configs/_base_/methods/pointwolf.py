# PointWOLF (Kim et al. 2021).
data_preprocessor = dict(augmentations=[dict(type="PointWOLF")])
