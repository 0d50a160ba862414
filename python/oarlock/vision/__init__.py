"""Image transforms, models and data sets, as in `paddle.vision`."""
