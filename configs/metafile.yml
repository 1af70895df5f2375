Collections:
  - Name: AdaptPoint
    Metadata:
      Training Data: [ModelNet40, ScanObjectNN, ShapeNetPart]
    Paper:
      Title: Sample-adaptive Augmentation for Point Cloud Recognition Against Real-world Corruptions
    README: projects/adaptpoint/README.md

# A model has results only where we have measured them.
Models:
  - Name: adaptpoint_dgcnn_scanobjectnn
    In Collection: AdaptPoint
    Config: configs/adaptpoint_dgcnn_scanobjectnn.py
  - Name: adaptpoint_pointmae_shapenetpart
    In Collection: AdaptPoint
    Config: configs/adaptpoint_pointmae_shapenetpart.py
  - Name: adaptpoint_pointnet2_modelnet40
    In Collection: AdaptPoint
    Config: configs/adaptpoint_pointnet2_modelnet40.py
  - Name: adaptpoint_pointnet2_scanobjectnn
    In Collection: AdaptPoint
    Config: configs/adaptpoint_pointnet2_scanobjectnn.py
  - Name: adaptpoint_pointnext_modelnet40
    In Collection: AdaptPoint
    Config: configs/adaptpoint_pointnext_modelnet40.py
  - Name: adaptpoint_pointnext_scanobjectnn
    In Collection: AdaptPoint
    Config: configs/adaptpoint_pointnext_scanobjectnn.py
  - Name: adaptpoint_rpc_modelnet40
    In Collection: AdaptPoint
    Config: configs/adaptpoint_rpc_modelnet40.py
  - Name: adaptpoint_rpc_scanobjectnn
    In Collection: AdaptPoint
    Config: configs/adaptpoint_rpc_scanobjectnn.py
  - Name: modelnet40
    In Collection: AdaptPoint
    Metadata:
      Config Name: robust_pointlite_modelnet40
    Weights: projects/adaptpoint/weights/modelnet40.pth
    Results:
      - Task: 3D Point Cloud Classification
        Dataset: ModelNet40, 1,024 random points a shape
        Metrics:
          Overall Accuracy: 90.6
  - Name: shapenetpart
    In Collection: AdaptPoint
    Metadata:
      Config Name: robust_pointlite_shapenetpart
    Weights: projects/adaptpoint/weights/shapenetpart.pth
    Results:
      - Task: 3D Part Segmentation
        Dataset: ShapeNetPart, 2,848 test shapes of 2,048 random points
        Metrics:
          Instance mIoU: 85.3
