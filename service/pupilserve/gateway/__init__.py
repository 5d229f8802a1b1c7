"""The gateway: one `InferenceService` behind REST, a WebSocket and gRPC."""
