# Set the CI/CD variable WTJAIL_IMAGE to an image of yours that has git, your toolchain and wtjail.
test:
  image: $WTJAIL_IMAGE
  script:
    - wtjail doctor
    # GitLab takes artifacts only from the checkout.
    - wtjail --in-place --policy ci --net none --timeout 20m --fail-on-violation --report wtjail.json -- make test
  artifacts:
    when: always
    paths: [wtjail.json]
