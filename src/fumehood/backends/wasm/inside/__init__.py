"""What runs in WebAssembly. The host never imports it: `image` copies it into the guest's package."""
