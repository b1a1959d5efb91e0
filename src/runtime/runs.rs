//! Stored conversations: listing, reading and deleting them.
