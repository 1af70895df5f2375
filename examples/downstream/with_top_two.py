# Any name can be extended, whether or not it has a file.
extends = "adaptpoint_deepsets_synthetic"

test_evaluator = [dict(type="Accuracy"), dict(type="TopTwoAccuracy")]
