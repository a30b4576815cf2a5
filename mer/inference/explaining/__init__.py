"""Why a model gave a recording its ratings. See `docs/explaining.md`."""
