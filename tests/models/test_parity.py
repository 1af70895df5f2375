"""The original networks' outputs for seeded weights, reached through `convert`."""

import json
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import seeded
from adaptpoint.apis import convert, load_config
from adaptpoint.engine.checkpoint_format import read_checkpoint
from adaptpoint.registry import MODELS
from adaptpoint.transforms import AppendHeight

CONFIGS = {
    "pointnext_s": "plain_pointnext_scanobjectnn",
    "pointnext_s_c64": "plain_pointnext64_modelnet40",
    "pointnet": "plain_pointnet_modelnet40",
    "pointnet2_ssg": "plain_pointnet2_scanobjectnn",
    "pointnet2_msg": "plain_pointnet2_modelnet40",
    "dgcnn": "plain_dgcnn_modelnet40",
    "rpc": "plain_rpc_modelnet40",
    "pct": "plain_pct_modelnet40",
    "gdanet": "plain_gdanet_modelnet40",
    "dgcnn_partseg": "plain_dgcnn_shapenetpart",
    "pointmae_partseg": "plain_pointmae_shapenetpart",
    "rscnn": "plain_rscnn_modelnet40",
    "simpleview": "plain_simpleview_modelnet40",
    "curvenet": "plain_curvenet_modelnet40",
    "paconv": "plain_paconv_modelnet40",
    "pointnet_partseg": "plain_pointnet_shapenetpart",
    "pointnet2_msg_partseg": "plain_pointnet2_shapenetpart",
    "paconv_partseg": "plain_paconv_shapenetpart",
    "gdanet_partseg": "plain_gdanet_shapenetpart",
    "pointtransformer_partseg": "plain_pointtransformer_shapenetpart",
    "pointmlp_partseg": "plain_pointmlp_shapenetpart",
    "pointbert_partseg": "plain_pointbert_shapenetpart",
}
SLOW = {"pointnet_partseg", "pointtransformer_partseg", "pointmlp_partseg", "pointbert_partseg"}
UNUSED_PARAMETERS = {"rpc": 512, "rscnn": 32, "paconv": 64, "paconv_partseg": 64}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.slow) if name in SLOW else name for name in CONFIGS],
)
def test_outputs_equal_the_originals(name, tmp_path, device):
    manifest = json.loads((Path(__file__).parent / f"parity/{name}.json").read_text())
    weights = {key: torch.from_numpy(value) for key, value in seeded.weights(manifest).items()}
    torch.save(
        {manifest["container"]: weights} if manifest["container"] else weights, tmp_path / "in"
    )
    convert(load_config(CONFIGS[name]), tmp_path / "in", tmp_path / "out")
    checkpoint = read_checkpoint(tmp_path / "out")
    model = MODELS.build(checkpoint["meta"]["model"]).to(device)
    model.load_state_dict(checkpoint["state_dict"])
    size = sum(parameter.numel() for parameter in model.parameters())
    assert size + UNUSED_PARAMETERS.get(name, 0) == manifest["parameters"]

    for mode in [mode for mode in ("eval", "train") if mode in manifest]:
        vector = manifest[mode]
        model.train(mode == "train")
        for module in model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.eval()
        cloud = torch.from_numpy(seeded.clouds(vector["batch"], vector["points"]))
        cloud = AppendHeight()(cloud) if model.backbone.in_channels == 4 else cloud
        with torch.no_grad():
            logits = model(cloud.to(device), label=torch.tensor([4, 15], device=device)).cpu()
        logits = logits[:, vector["point_indices"]] if "point_indices" in vector else logits
        assert_close(logits, torch.tensor(vector["logits"]), atol=vector["atol"], rtol=0)
