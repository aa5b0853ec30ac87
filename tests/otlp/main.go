// SPDX-License-Identifier: Apache-2.0

// The OpenTelemetry Collector's own OTLP receiver, printing each profile as a line of JSON.
//
//	receiver GRPC_ADDRESS HTTP_ADDRESS
//
// A resource attribute "fault" makes it answer "invalid", or "busy" once with a delay to honour.
// With the build tag "kubernetes", profiles first pass through the k8s_attributes processor.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.opentelemetry.io/collector/receiver/xreceiver"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
)

type object = map[string]any

type tables struct{ pprofile.ProfilesDictionary }

func (t tables) text(index int32) string { return t.StringTable().At(int(index)) }

func (t tables) valueType(v pprofile.ValueType) []string {
	return []string{t.text(v.TypeStrindex()), t.text(v.UnitStrindex())}
}

func (t tables) attributes(indices pcommon.Int32Slice) object {
	result := object{}
	for _, index := range indices.All() {
		attribute := t.AttributeTable().At(int(index))
		result[t.text(attribute.KeyStrindex())] = attribute.Value().AsRaw()
	}
	return result
}

func (t tables) frames(sample pprofile.Sample) []object {
	frames := []object{}
	for _, index := range t.StackTable().At(int(sample.StackIndex())).LocationIndices().All() {
		location := t.LocationTable().At(int(index))
		mapping := t.MappingTable().At(int(location.MappingIndex()))
		if location.Lines().Len() == 0 {
			frames = append(frames, object{"mapping": t.text(mapping.FilenameStrindex())})
		}
		for _, line := range location.Lines().All() {
			function := t.FunctionTable().At(int(line.FunctionIndex()))
			frames = append(frames, object{
				"name": t.text(function.NameStrindex()), "line": line.Line(),
				"file": t.text(function.FilenameStrindex()), "address": location.Address(),
				"mapping":            t.text(mapping.FilenameStrindex()),
				"attributes":         t.attributes(location.AttributeIndices()),
				"mapping_attributes": t.attributes(mapping.AttributeIndices()),
			})
		}
	}
	return frames
}

func (t tables) profile(resource pcommon.Resource, profile pprofile.Profile) object {
	samples := []object{}
	for _, sample := range profile.Samples().All() {
		link := t.LinkTable().At(int(sample.LinkIndex()))
		samples = append(samples, object{
			"frames": t.frames(sample), "values": sample.Values().AsRaw(),
			"attributes": t.attributes(sample.AttributeIndices()),
			"link":       []string{link.TraceID().String(), link.SpanID().String()},
		})
	}
	return object{
		"resource": resource.Attributes().AsRaw(), "samples": samples,
		"type": t.valueType(profile.SampleType()), "period_type": t.valueType(profile.PeriodType()),
		"period": profile.Period(), "time": uint64(profile.Time()), "duration": profile.DurationNano(),
	}
}

type printer struct {
	sync.Mutex
	wasBusy bool
}

func (p *printer) fault(resource pcommon.Resource) error {
	switch resource.Attributes().AsRaw()["fault"] {
	case "invalid":
		return status.Error(codes.InvalidArgument, "100% wrong: é")
	case "busy":
		if !p.wasBusy {
			p.wasBusy = true
			delay := &errdetails.RetryInfo{RetryDelay: durationpb.New(3 * time.Second)}
			busy, _ := status.New(codes.ResourceExhausted, "busy").WithDetails(delay)
			return busy.Err()
		}
	}
	return nil
}

func (p *printer) consume(_ context.Context, profiles pprofile.Profiles) error {
	p.Lock()
	defer p.Unlock()
	t := tables{profiles.Dictionary()}
	for _, resource := range profiles.ResourceProfiles().All() {
		if err := p.fault(resource.Resource()); err != nil {
			return err
		}
		for _, scope := range resource.ScopeProfiles().All() {
			for _, profile := range scope.Profiles().All() {
				check(json.NewEncoder(os.Stdout).Encode(t.profile(resource.Resource(), profile)))
			}
		}
	}
	return nil
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

var withProcessors = func(next xconsumer.Profiles) xconsumer.Profiles { return next }

func main() {
	factory := otlpreceiver.NewFactory().(xreceiver.Factory)
	config := factory.CreateDefaultConfig()
	check(confmap.NewFromStringMap(object{"protocols": object{
		"grpc": object{"endpoint": os.Args[1]}, "http": object{"endpoint": os.Args[2]},
	}}).Unmarshal(config))
	consumer, err := xconsumer.NewProfiles(new(printer).consume)
	check(err)
	settings := receivertest.NewNopSettings(factory.Type())
	receiver, err := factory.CreateProfiles(context.Background(), settings, config, withProcessors(consumer))
	check(err)
	check(receiver.Start(context.Background(), componenttest.NewNopHost()))
	fmt.Fprintln(os.Stderr, "ready")
	select {}
}
