"""What uses the runner: replay, real data, estimates made elsewhere, and sample sizes."""
