# PointWOLF, then RSMix (Ren et al. 2022).
data_preprocessor = dict(augmentations=[dict(type="PointWOLF"), dict(type="RSMix")])
