"""Gets entries to subscribers: the feed, webhooks and the NATS relay. All send the stored bytes, in order."""
