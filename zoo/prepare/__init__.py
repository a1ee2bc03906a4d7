"""The work behind `zoo data`: from raw logs to samples that train fast."""
