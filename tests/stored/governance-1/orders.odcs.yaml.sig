{
  "format": 1,
  "signatures": [
    {
      "subject": "contract order-events@1",
      "version": "1.0.0",
      "sha256": "f3400cc6af0252be390b3ad7584ed3efadadc1d0fda8abb39fa623dfc41bb83f",
      "action": "approve",
      "at": "2026-12-25T08:06:48.280282+00:00",
      "signature": "-----BEGIN SSH SIGNATURE-----\nU1NIU0lHAAAAAQAAADMAAAALc3NoLWVkMjU1MTkAAAAgWjQKU5QguEFC1/+VHLXPiF+78M\nXLdNFsMs8Tqx0rky0AAAARY29udHJhY3RzLWRhZ3N0ZXIAAAAAAAAABnNoYTUxMgAAAFMA\nAAALc3NoLWVkMjU1MTkAAABAp0LYFFRp8LqmclyLp1uu6QGRi5GeShXzEGC3usCs7ssJXQ\nQIw3q4ZVBcdii9YSjzx7qYnQbgGsJ3q9vCExs7Bw==\n-----END SSH SIGNATURE-----\n"
    }
  ]
}
