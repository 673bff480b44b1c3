"""A contract's tables as Avro and Protobuf schemas, and what all exports share. Topics are decoded by them too."""
