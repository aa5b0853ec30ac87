// SPDX-License-Identifier: Apache-2.0
// Usage: Kinds SECONDS [churn]. It runs many kinds of method: the library's generics over its own
// types, lambdas, handlers, async methods and emitted code. With "churn", it makes methods and lets
// them be freed, and runs each in a thread of that method's name.
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Reflection.Emit;
using System.Text.Json;
using System.Text.RegularExpressions;
using System.Threading;
using System.Threading.Tasks;

static class Kinds
{
    record struct Line(int Item, double Price);
    record Order(string Name, List<Line> Lines);

    static readonly Regex Words = new(@"(\w+)-(\d+)", RegexOptions.Compiled);
    static double sink;

    static async Task<double> Total(Order order)
    {
        await Task.Yield();
        return order.Lines.Where(line => line.Item % 2 == 0).Sum(line => line.Price);
    }

    static void Mix(Random random)
    {
        var lines = Enumerable.Range(0, 300).Select(i => new Line(random.Next(99), i)).ToList();
        var order = new Order($"order-{random.Next()}", lines);
        var counts = new ConcurrentDictionary<Line, int>();
        var sorted = new SortedDictionary<int, Line>();
        lines.Sort((a, b) => a.Item - b.Item);
        foreach (var line in lines)
            sorted[counts.AddOrUpdate(line, line.Item, (_, n) => n + 1)] = line;
        sink += lines.GroupBy(line => line.Item).OrderBy(group => group.Count()).First().Key;
        string text = JsonSerializer.Serialize(order);
        sink += Words.Matches(text).Count + Total(JsonSerializer.Deserialize<Order>(text)).Result;
        try
        {
            sink += int.Parse(order.Name);
        }
        catch (FormatException error)
        {
            sink += error.StackTrace.Length;
        }
    }

    static void Churn(int number)
    {
        var method = new DynamicMethod($"Made{number}", typeof(void), new[] { typeof(int) });
        var code = method.GetILGenerator();
        var again = code.DefineLabel();
        code.MarkLabel(again);
        code.Emit(OpCodes.Ldarg_0);
        code.Emit(OpCodes.Ldc_I4_1);
        code.Emit(OpCodes.Sub);
        code.Emit(OpCodes.Dup);
        code.Emit(OpCodes.Starg_S, (byte)0);
        code.Emit(OpCodes.Brtrue, again);
        code.Emit(OpCodes.Ret);
        var made = method.CreateDelegate<Action<int>>();
        var thread = new Thread(() => made(number % 4 == 0 ? 400_000_000 : 10_000_000));
        thread.Name = method.Name;
        thread.Start();
        thread.Join();
    }

    static void Main(string[] arguments)
    {
        var clock = Stopwatch.StartNew();
        var random = new Random(1);
        int rounds = 0;
        for (; clock.Elapsed.TotalSeconds < int.Parse(arguments[0]); rounds++)
        {
            if (arguments.Length == 1)
            {
                Mix(random);
                continue;
            }
            Churn(rounds);
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
        Console.WriteLine(rounds);
        Thread.Sleep(300);
    }
}
