-- Deletes stored content that failed its check.
-- Args: digest
return call('UNLINK', key.media .. args.digest)
