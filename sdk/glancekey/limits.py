"""Input past these limits is refused before any work is done on it."""

IMAGE_BYTES = 256 << 20
PHOTO_PIXELS = 202_000_000  # JPEG and HEIC; a phone's "200 megapixels" are up to 16384x12288
IMAGE_PIXELS = 65_000_000  # other formats and arrays; "64 megapixels" are up to 9280x6944
AVIF_PIXELS = 44_000_000  # Pillow decodes no larger frame
IMAGES = 64  # in a list; a stream is bounded by its timeout and by STREAM_FRAMES
STREAM_FRAMES = 3600
NAME_BYTES = 255  # user names, secret names, labels and relying parties, as UTF-8
PIN_BYTES = 1024
DEVICE_SECRET_BYTES = range(16, 1025)
SEALED_BYTES = 1 << 20
LOOKS = 4
EXPORT_BYTES = 512 << 20
GUARD_MESSAGE_BYTES = 4096  # a request to a guard server, or its reply

# What a record or a bundle may demand.
LOCKERS = 1 << 20
BUDGET = 1 << 28
BLOCKS = 1 << 16
LAYOUT_SYMBOLS = 1 << 25  # lockers x size, where a table that large is computed and not stored
ALPHABET = 4096
CHOICES = 256
ALL_CHOICES = 1 << 24  # lockers x choices
DIMENSIONS = 4096
FEATURES = 8192
ARGON2_KIB = 256 << 10
ARGON2_PASSES = 8
ARGON2_LANES = 4
BACKBONES = 256
MANIFEST_BYTES = 1 << 20
SCHEME_BYTES = 256 << 20
BUNDLE_FILE_BYTES = 2 << 30
