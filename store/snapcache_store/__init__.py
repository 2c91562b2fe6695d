"""A content store of blobs, trees and refs. It knows nothing of commands; see FORMAT.md.

This package serves snapcache alone and is no public interface. It imports nothing here, so that a
hit pays only for the modules that it uses.
"""
