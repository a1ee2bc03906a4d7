"""Looking into a trained model: comparing, tracing, inspecting and reporting."""
