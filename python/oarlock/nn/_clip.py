"""Gradient clipping."""

from oarlock._errors import fail, unsupported


class ClipGradByGlobalNorm:
    """Scales all gradients alike, so that together their norm is at most `clip_norm`."""

    def __init__(
        self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False
    ) -> None:
        unsupported("ClipGradByGlobalNorm", group_name=group_name != "default_group")
        if not clip_norm > 0:
            fail(ValueError, f"clip_norm must be above 0, not {clip_norm}")
        self.clip_norm = float(clip_norm)
