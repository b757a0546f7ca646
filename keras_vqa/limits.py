"""Input past these limits is refused. docs/formats.md states them for users."""

MAX_PIXELS = 120_000_000
MAX_QUESTION_CHARACTERS = 10_000
MAX_REGIONS = 4_096
MAX_FEATURE_BYTES = 128 * 2**20
MAX_CHOICES = 20
MAX_UPLOAD_BYTES = 32 * 2**20
