"""What `Model.fit` calls as it trains, as in `paddle.callbacks`."""
