"""What the native and landlock back ends share: fork servers, cgroups, watches and the visible system."""
