"""Children of mmengine's registries. Each loads its modules when first asked for a name."""

from mmengine import registry as root
from mmengine.registry import Registry

from .compatibility import restore_find_loader

restore_find_loader()


def _child(parent: Registry, *modules: str) -> Registry:
    locations = [f"adaptpoint.{module}" for module in modules]
    return Registry(parent.name, parent=parent, scope="adaptpoint", locations=locations)


DATASETS = _child(root.DATASETS, "datasets")
DATA_SAMPLERS = _child(root.DATA_SAMPLERS, "datasets")
FUNCTIONS = _child(root.FUNCTIONS, "datasets")
TRANSFORMS = _child(root.TRANSFORMS, "transforms", "engine.defenses")
MODELS = _child(root.MODELS, "models", "adversarial")
METRICS = _child(root.METRICS, "evaluation")
HOOKS = _child(root.HOOKS, "engine")
LOOPS = _child(root.LOOPS, "engine")
OPTIMIZERS = _child(root.OPTIMIZERS, "engine")
OPTIM_WRAPPERS = _child(root.OPTIM_WRAPPERS, "engine")
OPTIM_WRAPPER_CONSTRUCTORS = _child(root.OPTIM_WRAPPER_CONSTRUCTORS, "engine")
PARAM_SCHEDULERS = _child(root.PARAM_SCHEDULERS, "engine")
RUNNERS = _child(root.RUNNERS, "engine")
VISBACKENDS = _child(root.VISBACKENDS, "engine")

# Kinds that mmengine has no registry for.
CORRUPTIONS = Registry("corruption", scope="adaptpoint", locations=["adaptpoint.datasets"])
ADAPTATIONS = Registry("adaptation", scope="adaptpoint", locations=["adaptpoint.evaluation"])
SUITES = Registry("suite", scope="adaptpoint", locations=["adaptpoint.datasets"])

# mmengine looks these up under the default scope, and warns where the scope has none.
EVALUATOR = _child(root.EVALUATOR)
LOG_PROCESSORS = _child(root.LOG_PROCESSORS)
VISUALIZERS = _child(root.VISUALIZERS)
