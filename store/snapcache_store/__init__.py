"""A content store of blobs, trees and refs: see FORMAT.md. May import nothing of `snapcache`."""
