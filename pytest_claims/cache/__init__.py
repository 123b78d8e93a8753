"""Results on disk, what each depends on, and whether that still holds. It knows no pytest."""

DEFAULT_FOLDER = ".claims_cache"
