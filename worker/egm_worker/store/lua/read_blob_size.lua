return blob_bytes(ARGV[1])
