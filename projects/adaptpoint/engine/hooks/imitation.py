from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook

from ...registry import HOOKS


@HOOKS.register_module()
class ImitationPictureHook(Hook):
    """Sends a picture of AdaptPoint's last imitated clouds to the visualiser's back ends.

    Args:
        interval: The epochs between pictures. The last epoch gets one too.
        count: The clouds in a picture.
    """

    def __init__(self, interval: int = 10, count: int = 6) -> None:
        self.interval, self.count = interval, count

    @master_only
    def after_train_epoch(self, runner: Any) -> None:
        from ...visualization.clouds import as_image, draw_imitation  # matplotlib is slow to import

        if self.every_n_epochs(runner, self.interval) or self.is_last_train_epoch(runner):
            imitation = runner.train_loop.method.last_imitation
            figure = draw_imitation(imitation, [""] * min(self.count, len(imitation.xyz)))
            runner.visualizer.add_image("imitated", as_image(figure), runner.epoch + 1)
