# SPDX-License-Identifier: Apache-2.0
# The container images, for this machine's architecture, and the manifest that the chart generates.

IMAGE ?= localhost/pyroprof:$(VERSION)
ENGINE ?= podman
HELM ?= helm
MANIFEST ?= packaging/kubernetes/pyroprof.yaml

# The chart derives the name in the same way.
MODULE_IMAGE ?= $(shell echo '$(IMAGE)' | sed -E 's,(:[^:/]*)?$$,-module&,')
MODULE_CONTEXT = $(BUILD)/module-image

.PHONY: image images manifest module-image

images: image module-image ## build both container images with ENGINE, podman or docker

image: all ## build the daemon's image, IMAGE
	packaging/kubernetes/gather $(BUILD)/image $(PROGRAMS)
	$(ENGINE) build -t '$(IMAGE)' -f packaging/kubernetes/Containerfile $(BUILD)/image

module-image: ## build the image that loads the module, with the modules in PREBUILT, if given
	rm -rf '$(MODULE_CONTEXT)' && mkdir -p '$(MODULE_CONTEXT)/source' '$(MODULE_CONTEXT)/prebuilt'
	cp --parents $(MODULE_SOURCES) '$(MODULE_CONTEXT)/source'
	cp packaging/kubernetes/load-module '$(MODULE_CONTEXT)'
ifdef PREBUILT
	cd '$(PREBUILT)' && cp --parents */pyroprof.ko '$(abspath $(MODULE_CONTEXT))/prebuilt'
endif
	$(ENGINE) build -t '$(MODULE_IMAGE)' $(if $(BASE_IMAGE),--build-arg=BASE_IMAGE='$(BASE_IMAGE)') \
		-f packaging/kubernetes/Containerfile.module '$(MODULE_CONTEXT)'

manifest: ## generate packaging/kubernetes/pyroprof.yaml from the Helm chart
	rendered=$$($(HELM) template pyroprof packaging/helm/pyroprof --namespace pyroprof \
		--set sinks.otlp.url=http://otel-collector.monitoring:4317,sinks.otlp.protocol=grpc \
		--set config.kubernetes.cluster_name=my-cluster) && \
		echo "$$rendered" | sed '/^# Source: /d; /^$$/d' | \
		cat packaging/kubernetes/namespace.yaml - >'$(MANIFEST)'
