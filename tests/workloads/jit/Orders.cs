// SPDX-License-Identifier: Apache-2.0
// Usage: Orders SECONDS. It works that long cold, and again warm, and prints each one's shares.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.IO.Compression;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

namespace Shop;

static class Orders
{
    const MethodImplOptions Apart = MethodImplOptions.NoInlining;
    static readonly byte[] Data = new byte[16384];
    static readonly Stopwatch Clock = Stopwatch.StartNew();
    static long sink;

    static double Now => Clock.Elapsed.TotalMilliseconds;

    [DllImport("libc")]
    static extern int clock_gettime(int clock, long[] time);

    static double Cpu()
    {
        const int OfThisThread = 3;
        var time = new long[2];
        clock_gettime(OfThisThread, time);
        return time[0] * 1e3 + time[1] / 1e6;
    }

    [MethodImpl(Apart)]
    static long discount(long total)
    {
        for (int i = 0; i < 200; i++)
            total = total * 31 + (total >> 7);
        return total;
    }

    static long cost(int depth, long total) =>
        depth == 0 ? discount(total) : cost(depth - 1, total + 1) + cost(depth - 1, total + 2);

    [MethodImpl(Apart)]
    static double price(double until)
    {
        while (Now < until)
            sink += cost(7, sink);
        return Cpu();
    }

    [MethodImpl(Apart)]
    static double digest(double until)
    {
        while (Now < until)
        {
            var counts = new Dictionary<string, int>();
            for (int i = 0; i < 500; i++)
                counts[(i % 97).ToString("x")] = i;
            sink += counts.Count;
        }
        return Cpu();
    }

    [MethodImpl(Apart)]
    static double compress(double until)
    {
        using var deflater = new DeflateStream(Stream.Null, CompressionLevel.Optimal);
        do
            deflater.Write(Data);
        while (Now < until);
        return Cpu();
    }

    [MethodImpl(Apart)]
    static void handle(double[] spent)
    {
        double began = Cpu();
        double priced = price(Now + 60);
        double digested = digest(Now + 30);
        double compressed = compress(Now + 10);
        spent[0] += priced - began;
        spent[1] += digested - priced;
        spent[2] += compressed - digested;
    }

    static void serve(int seconds)
    {
        var spent = new double[3];
        while (spent[0] + spent[1] + spent[2] < seconds * 1000)
            handle(spent);
        Console.WriteLine(string.Join(" ", spent));
    }

    static void cold(int seconds) => serve(seconds);

    static void warm(int seconds) => serve(seconds);

    static void Main(string[] arguments)
    {
        compress(0);
        Console.WriteLine("ready");
        Console.Read();
        cold(int.Parse(arguments[0]));
        warm(int.Parse(arguments[0]));
        Thread.Sleep(300);
    }
}
