# The chart that the README and docs/guide.md size. Its app only imitates a service that caches images.
apiVersion: v2
name: thumbnails
version: 0.1.0
