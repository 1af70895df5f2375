_base_ = "plain_dgcnn_modelnet10.py"

# The paper's best result here is without conventional augmentation.
data_preprocessor = dict(
    train_transforms=[dict(type="ConvDA")],
    augmentations=[dict(type="RSMix", neighborhood="ball", theta=1, max_points=512)],
)
