// SPDX-License-Identifier: Apache-2.0

//go:build kubernetes

package main

import (
	"context"
	"encoding/json"
	"os"

	"github.com/open-telemetry/opentelemetry-collector-contrib/processor/k8sattributesprocessor"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/processor/processortest"
	"go.opentelemetry.io/collector/processor/xprocessor"
)

func init() { withProcessors = withKubernetesAttributes }

// The variable K8S_ATTRIBUTES holds the processor's config, as JSON.
func withKubernetesAttributes(next xconsumer.Profiles) xconsumer.Profiles {
	var given object
	check(json.Unmarshal([]byte(os.Getenv("K8S_ATTRIBUTES")), &given))
	factory := k8sattributesprocessor.NewFactory().(xprocessor.Factory)
	config := factory.CreateDefaultConfig()
	check(confmap.NewFromStringMap(given).Unmarshal(config))
	settings := processortest.NewNopSettings(factory.Type())
	processor, err := factory.CreateProfiles(context.Background(), settings, config, next)
	check(err)
	check(processor.Start(context.Background(), componenttest.NewNopHost()))
	return processor
}
