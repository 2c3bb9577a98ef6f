"""The open library, slide and reading, as evented models that know no Qt."""
