# Encrypts Secrets as RKE2 does. The key is the base64 of "a key for tests, and no secret!!".
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets]
    providers:
      - aescbc:
          keys: [{name: test, secret: "YSBrZXkgZm9yIHRlc3RzLCBhbmQgbm8gc2VjcmV0ISE="}]
