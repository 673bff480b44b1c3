"""Object storage: Amazon S3 and servers like it, Azure Blob Storage and Google Cloud Storage."""
